from datetime import UTC, datetime

from tests.support.messages import sent_text, user

ZHAO = {"X-Threadkeep-User": "zhao", "X-Threadkeep-Session": "new"}
RUN = datetime(2025, 3, 24, 23, tzinfo=UTC)


def test_the_proxy_dates_each_request_in_its_own_zone(proxy, scripted, memory):
    memory.session("old", user="zhao").add(user("我去跑步了"), at=RUN)
    for zone, day in (("Asia/Shanghai", 25), ("America/New_York", 24)):
        body = {"model": "m", "messages": [user(f"我哪天跑步了？{day}")]}
        proxy.post("/v1/chat/completions", json=body, headers=ZHAO | {"X-Threadkeep-Timezone": zone})
        assert f"[2025-03-{day} " in sent_text(scripted.requests[-1].body["messages"])


def test_rest_takes_a_zone_for_context_and_search(proxy, memory):
    memory.session("old", user="zhao").add(user("I went running"), at=RUN)
    memory.session("old", user="zhao").add(user("I went swimming"), at=RUN.replace(day=25))
    for zone, day, found in (("Asia/Shanghai", 25, "I went running"), ("Europe/London", 24, "I went swimming")):
        asked = {"user": "zhao", "timezone": zone}
        context = proxy.post("/api/context", json=asked | {"session": "new", "question": "When did I go running?"})
        assert f"[2025-03-{day} " in sent_text(context.json()["messages"])
        hits = proxy.post("/api/search", json=asked | {"query": "Where I went on 2025-03-25"}).json()["hits"]
        assert hits[0]["text"] == found


def test_a_bad_zone_is_refused_and_nothing_is_stored(proxy, memory):
    body, asked = {"model": "m", "messages": [user("早")]}, {"user": "zhao", "timezone": "Mars/Olympus"}
    for response in (
        proxy.post("/v1/chat/completions", json=body, headers=ZHAO | {"X-Threadkeep-Timezone": "Mars/Olympus"}),
        proxy.post("/api/context", json=asked | {"session": "new"}),
        proxy.post("/api/search", json=asked | {"query": "早"}),
    ):
        assert (response.status_code, "Mars/Olympus" in response.text) == (400, True)
    assert memory.users() == []
