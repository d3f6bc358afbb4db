"""What counts as a secret, and what does not. Every key here is made up."""

import json

import pytest

from tests.support.messages import calls, result, user
from threadkeep import Memory
from threadkeep._base.secrets import asks_for_password, masked

KEY = "sk-proj-" + "Qm4Zt8Lw2Xc9Vb7Nd1Hs5Jk3"
RANDOM = "f8Kq2Zr7Xw1Lp9Vt4Hs6Bd3N"
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow4kQz8/Xw+1\nq7Lm2Zp0==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("sentence", "secret"),
    [
        ("It fails with {}.", KEY),
        ("我用的是{}，还是报错", KEY),
        (r'"first line\n{}"', "AKIA" + "Q7ZX4M2KD9TB6WLP"),
        ("部署用{}就行", "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"),
        ("Here it is:\n{}\nWhy is it refused?", PRIVATE_KEY),
        ("Use postgresql://app:{}@db.example.com/shop", "hunter22"),
        ("The vendor gave me this key: {}", RANDOM),
        ("供应商给的密钥是{}。", RANDOM),
        ('const apiKey = "{}";', RANDOM),
        ("VENDOR_TOKEN={}", RANDOM),
        ("My card is {}.", "4111 1111 1111 1111"),
        ("卡号{}帮我查一下", "6212345678901265"),
        ("Amex {}", "3782 822463 10005"),
        ("The card I paid {} with", "4111111111111111"),
        ("Please refund {}", "4111-1111-1111-1111"),
        ("Card and code: {}", "4111 1111 1111 1111 737"),
        ("exp 09/28 cvv {}", "737"),
        ("My password is {} and it is refused", "Tr0ub4dor&3"),
        ("My password is {}.", "sunshine"),
        ("The password for my router is {}", "blueHeron"),
        ("{} is my wifi password.", "Tr0ub4dor&3"),
        ("PGPASSWORD={} psql", "hunter22"),
        ("我的WiFi密码是{}，别告诉别人", "sunshine"),
        ("银行卡密码改成了{}", "830417"),
        ("My PIN is {}.", "4821"),
        ("PIN码是{}", "4821"),
    ],
)
def test_a_secret_is_masked_and_its_sentence_is_kept(sentence, secret):
    assert masked(sentence.format(secret)) == sentence.format("[secret]")
    assert masked(sentence.format("[secret]")) == sentence.format("[secret]")


@pytest.mark.parametrize(
    "text",
    [
        "Order number 4111111111111111 has not come.",
        "订单号是4111111111111111",
        "Call +44 20 7946 0958 or 13812345678 about the 1,250,000 loan.",
        "Sales in 2020 2021 2022 2024 were flat, at 3.4111111111111111 a head.",
        "The key change is in commit 9fceb02d0ae598e95dc970b74767f19372d61af8.",
        "My keyboard's serial is f8Kq2Zr7Xw1Lp9Vt4Hs6Bd3N.",
        "The tokenizer is in src/models/bert_base_uncased_v2/vocab.",
        "key = os.environ['OPENAI_API_KEY']",
        "def check(password: str, token: RefreshTokenProvider2Factory): return hash(password)",
        'connect(password=settings.db_password, url="postgresql://app:${PASSWORD}@db")',
        "password = password",
        "PWD=/home/user1/app",
        "We pin numpy==1.26.4 and use sk-learn-compatible-estimators.",
        "It says that my password is incorrect. Then that the password is expired, or the password is too short.",
        "我忘记密码了，密码是什么来着？",
        "A photo \ufffc from my phone",
    ],
)
def test_ordinary_numbers_and_code_are_left_alone(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    "piece",
    [
        "sk-",
        "eyJ",
        "1111 ",
        "4",
        "a1",
        "key aB3",
        "://a:",
        "password ",
        "pin ",
        "密码",
        "-----BEGIN PRIVATE KEY-----",
        "-",
    ],
)
def test_a_long_run_of_near_misses_is_read_to_its_end(piece):
    """A pattern that went back over the run would not finish."""
    assert masked(piece * (300_000 // len(piece)) + f"。{KEY}").endswith("。[secret]")


@pytest.mark.parametrize(
    ("request_", "asks"),
    [
        ("What's my wifi password?", True),
        ("Remind me of the PIN for the gym locker, please", True),
        ("router password", True),
        ("我的WiFi密码是多少？", True),
        ("What makes a strong password?", False),
        ("Which password manager do you like?", False),
        ("How do I change my password?", False),
        ("pin this note", False),
        ("怎么改密码？", False),
        ("ideas for dinner?", False),
    ],
)
def test_only_a_request_for_a_password_asks_for_one(request_, asks):
    assert asks_for_password(request_) is asks


def test_redacted_arguments_are_still_json_and_escapes_hide_nothing():
    arguments = {"pin": 4821, "card": 4111111111111111, "note": 'say "password: hunter22"', "rows": 4821}
    found = json.dumps({"data": f"你的密码是hunter22\n{KEY}"})
    with Memory(":memory:", secrets="redact") as memory:
        chat = memory.session("monday")
        chat.add([user(f"data: {KEY}"), calls("c1", arguments=json.dumps(arguments)), result("c1", found)])
        asked, call, answer = chat.messages()
        chat.set_metadata({"title": f"About {KEY}"})
        assert chat.info().metadata == {"title": "About [secret]"}
    assert asked == user("data: [secret]")
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == {
        "pin": "[secret]",
        "card": "[secret]",
        "note": 'say "password: [secret]"',
        "rows": 4821,
    }
    assert json.loads(answer["content"]) == {"data": "你的密码是[secret]\n[secret]"}


def test_redacting_leaves_ids_and_media_whole():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,key/{RANDOM}+{RANDOM}"}}
    messages = [user([image]), calls(KEY), result(KEY, '{ "spaced" :  "as given" }')]
    with Memory(":memory:", secrets="redact") as memory:
        memory.session("monday").add(messages)
        assert memory.session("monday").messages() == messages
