"""The functions and types that are found in each language."""

import pytest

from moot_sandbox.syntax.definitions import definitions


@pytest.mark.parametrize(
    ("path", "source", "functions", "types"),
    [
        (
            "a.c",
            "struct P {int x;}; typedef struct {int y;} Q; enum E {A}; union U {int a;};\n"
            "struct P *f(struct P p) {return 0;} typedef int (*cb)(int);\n#define M(x) x\n",
            ["f", "M"],
            ["P", "Q", "E", "U", "cb"],
        ),
        (
            "a.cpp",
            "template<class T> class A { ~A(){} int& r(){} bool operator==(A b){} operator int(){} };"
            "const S& n::B::name() const {} template<> void g<int>(){} using V = int; class Later;",
            ["~A", "r", "operator==", "operator int", "name", "g"],
            ["A", "V"],
        ),
        ("a.ts", "abstract class A { f = () => 1 } const C = class {}", ["f"], ["A", "C"]),
        (
            "a.js",
            "class A { f = () => 1 } exports.g = function () {}; A.prototype.h = () => 1;"
            "o = {k: function* () {}}; module.exports = function main() {}; run(x => x)",
            ["f", "g", "h", "k", "main", ""],
            ["A"],
        ),
        (
            "a.cs",
            "class A { int P {get;} public static A operator +(A a, A b) => a;"
            "public static implicit operator int(A a) => 1; void m() { int local() => 1; } }",
            ["P", "operator+", "operator int", "m", "local"],
            ["A"],
        ),
        ("a.go", "package a\ntype A = int\ntype B struct{}\nfunc (b B) M() {}\n", ["M"], ["A", "B"]),
        ("a.rs", "macro_rules! m {()=>{}} type T = u8; union U {a: u8} fn f() {}", ["m", "f"], ["T", "U"]),
        ("a.rb", "class A::B\n def self.x; end\n def y=(v); end\nend\n", ["x", "y"], ["B"]),
        ("A.java", "record R(int a) { R {} } @interface N {}", ["R"], ["R", "N"]),
        ("a.py", "class A:\n    @staticmethod\n    def f(): pass\n", ["f"], ["A"]),
    ],
)
def test_names(path, source, functions, types):
    found = definitions(path, source.encode())

    assert [each.name for each in found if each.is_function] == functions
    assert [each.name for each in found if not each.is_function] == types


def test_a_definition_includes_its_template_line():
    (found,) = definitions("a.cpp", b"\ntemplate<class T>\nT& f() {\n}\n")

    assert found.lines == range(2, 5)
