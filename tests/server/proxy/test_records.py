"""The proxy keeps the provider's usage with a reply, in each API, streamed or not."""

import pytest

from tests.support.messages import user
from tests.support.scripted import Say

ASKED = [user("你好")]
APIS = {
    "scripted": ("chat/completions", {"messages": ASKED, "stream_options": {"include_usage": True}}),
    "claude": ("messages", {"messages": ASKED, "max_tokens": 100}),
    "responses": ("responses", {"input": ASKED}),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("upstream", APIS)
def test_a_reply_is_stored_once_with_its_record_and_usage(request, serve, chat, upstream, stream):
    model, (route, body) = request.getfixturevalue(upstream), APIS[upstream]
    if upstream == "scripted":
        model.default = Say("好", prompt_tokens=20)
    url = f"/users/zhao/sessions/monday/v1/{route}"
    serve(upstream=model.url).post(url, json={"model": "m", "stream": stream} | body).raise_for_status()
    question, reply = chat.entries(superseded=True)
    assert reply.record["window"] == [question.id]
    assert reply.record["usage"].keys() >= {"input_tokens", "output_tokens"}
