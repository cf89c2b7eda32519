import pytest

from moot.providers.http.reading import check_prompt_was_read
from moot.scripted.script import Answer
from moot_actors.calls.model import ModelError, Usage
from support.wire import request_for, wired

CODE = "    total = sum(item.price for item in basket)\n" * 700
PROSE = "Understanding international communication requires considerable patience. " * 400
JAPANESE = "設定の取得にタイムアウトがありません。" * 900


@pytest.mark.parametrize(
    ("text", "read"),
    [(CODE, 2050), (CODE, 4096), (PROSE, 2050), (JAPANESE, 2050), (CODE, 128)],
    ids=lambda value: str(value)[:9],
)
def test_a_cut_is_noticed(text, read):
    with pytest.raises(ModelError, match="raise the server's context window"):
        check_prompt_was_read(request_for(text), Usage(input_tokens=read), local=True)


@pytest.mark.parametrize(
    ("text", "usage"),
    [
        pytest.param(CODE, None, id="no count"),
        pytest.param(CODE, Usage(output_tokens=9), id="zero"),
        pytest.param(CODE, Usage(input_tokens=1), id="uncached tail"),
        pytest.param(CODE, Usage(input_tokens=4000, cache_read_tokens=3900), id="cached part counted apart"),
        pytest.param(CODE, Usage(input_tokens=len(CODE) // 4), id="estimated from length"),
        pytest.param(CODE[:1600], Usage(input_tokens=130), id="a rough count of a short prompt"),
        pytest.param(PROSE, Usage(input_tokens=2800), id="a token a long word"),
        pytest.param((" " * 60 + "=" * 60 + "\n") * 200, Usage(input_tokens=400), id="runs of one character"),
    ],
)
def test_there_is_no_false_alarm(text, usage):
    assert check_prompt_was_read(request_for(text), usage, local=True) is None


async def test_a_server_not_declared_local_is_doubted_only_at_the_size_of_a_window():
    async with wired(*(Answer("Fine.", usage=Usage(input_tokens=read)) for read in (1500, 2050))) as wire:
        assert (await wire.ask(CODE)).text == "Fine."
        assert (await wire.failure(CODE)).kind == "too_large"
