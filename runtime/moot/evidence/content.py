"""Tell text from binary content, and decode it."""

import codecs
import re
from pathlib import PurePosixPath

SAMPLE_BYTES = 8_192

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UTF32_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
MAX_SHARE_NOT_TEXT = 0.05
# These are mostly text, but not text that anyone meant to have reviewed.
_CONTAINER = re.compile(rb"SQLite format 3\0|.{257}ustar[ \0]", re.DOTALL)
_OPENS_AS_TEXT = re.compile(rb"#!|<\?php|[\t -~]{8,}\r?\n")
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+(?:(?:ext-\S+|oid) sha256:\w+\s+)+size \d+\s*")
_ASCII_WORDS = re.compile(rb"[a-z]{3}[ (.][\t\n -~]{12}")

_SOURCE_NAMES = """
asm astro awk bash bat bazel bzl c cc cfg cjs clj cmake cmd conf containerfile cpp cs csproj css cts cxx dart
dockerfile el erl ex exs fish fs gemfile gemspec go gradle graphql groovy h hcl hh hpp hs htm html ini ipynb
java jenkinsfile jl js json jsp jsx kt kts lua m makefile md mjs mk ml mm mts nim nix php phtml pl pm
properties proto ps1 psm1 pth py pyi pyw pyx r rake rakefile rb rs rst s scala scss sh sol sql svelte svg
swift tcl tf toml ts tsx txt vb vbs vue xml yaml yml zig zsh
"""
_BINARY_NAMES = """
7z a avi avif bin bmp bz2 class db dll docx dylib eot exe flac gif gz h5 heic icns ico jar jpeg jpg mkv mo mov
mp3 mp4 npy npz o ogg onnx otf parquet pdf png pptx psd pt pyc safetensors so sqlite sqlite3 tar tgz tif tiff
ttf wasm wav webm webp whl woff woff2 xlsx xz zip zst
"""
_SOURCE, _BINARY = frozenset(_SOURCE_NAMES.split()), frozenset(_BINARY_NAMES.split())


def encoding_of(data: bytes) -> str:
    """A UTF-16 mark before plain ASCII is ignored, since a shell would still run that text."""
    if data.startswith(_UTF32_MARKS):
        return "utf-32"
    if data.startswith(_UTF16_MARKS) and not _ASCII_WORDS.search(data):
        return "utf-16"
    return "utf-8-sig"


def is_binary(data: bytes) -> bool:
    """Binary data has many NULs, or a NUL and many other control bytes. A stray NUL is still text."""
    if b"\0" not in data:
        return False
    sample = data[:SAMPLE_BYTES].decode(encoding_of(data), errors="replace")
    runs = len(re.findall("\0+", sample))
    rest = sample.replace("\0", "")
    return (
        runs > max(2, MAX_SHARE_NOT_TEXT * len(rest)) or not _is_words(rest) or bool(_CONTAINER.match(data))
    )


def may_be_code(path: str, data: bytes) -> bool:
    """Tell whether binary content could run. Interpreters allow it in a comment or at the end."""
    if _ending(path) in _SOURCE or is_named_as_binary(path):
        return _ending(path) in _SOURCE
    # Dropping the NULs reveals UTF-16 that has no byte-order mark.
    words = data[:SAMPLE_BYTES].replace(b"\0", b"").decode(errors="replace")
    return bool(_OPENS_AS_TEXT.match(data)) or _is_words(words)


def _is_words(text: str) -> bool:
    return bool(text) and len(_NOT_TEXT.findall(text)) <= MAX_SHARE_NOT_TEXT * len(text)


def is_lfs_pointer(data: bytes) -> bool:
    return bool(_LFS_POINTER.fullmatch(data))


def decode(data: bytes, errors: str = "backslashreplace") -> str:
    """Text in which each line ends in LF or CRLF. By default, odd bytes show as escapes."""
    text = data.decode(encoding_of(data), errors=errors)
    if "\r" in text:
        # A lone CR among LFs ends no line for git, but it does for some compilers, so it must be seen.
        lone = text.count("\r") - text.count("\r\n")
        ending = "\n" if lone >= text.count("\n") else "\u240d"
        text = "\r\n".join(part.replace("\r", ending) for part in text.split("\r\n")) if lone else text
    return text.replace("\0", "\u2400")


def is_named_as_binary(path: str) -> bool:
    return "." in path and _ending(path) in _BINARY


def _ending(path: str) -> str:
    return PurePosixPath(path).name.rpartition(".")[2].lower()
