"""Plain words that bear out the sentence model or overrule it, in English and Chinese."""

import re

from threadkeep._recall.language.terms import HAN, normal

_THIS_ONCE = re.compile(
    r"\b(?:this (?:once|time|one time)|(?:just|only) (?:for )?(?:now|today|tonight|this|here)"
    r"|for this(?: next)?(?: one)? (?:one|answer|reply|question|message|commit|pr|task|bit)"
    r"|for (?:now|once|today|tonight)|(?:make|do|keep) this one|one-?off)\b"
    r"|[这本]一?[次回遍条]|仅此一次|暂时|临时|今天[就先]"
)
_LASTING = re.compile(
    r"\b(?:always|never|ever|from (?:now|here)|in (?:the )?future|going forward|every|any ?more|any ?time|whenever)\b"
    r"|[以今往]后(?!再)|每[次回]|一律|永远|凡是|都[用要给按别不]"
)
_FROM_NOW = re.compile(
    r"\b(?:(?:stop|quit) \w+ing|no more|(?:call|address) me|by default)\b|[别不]要?再|别[老总]|叫我|喊我"
)
_OF_ANSWERS = re.compile(
    r"\b(?:answers|replies|responses|(?:answer|reply|respond|speak|talk|write) (?:to me |only )?in|i prefer"
    r"|(?:do not|don'?t) (?:use|mention|bring|call)|be (?:more )?(?:brief|concise|blunt|direct))\b"
    r"|回答|回复|说话|[别不]要?(?:用|提|带|加)"
)
_ENGLISH = re.compile(r"\b(?:the|to|you|your|me|my|i|it|do|is|of|any|and|that|this|please|with|for|be|not)\b")
_PRONOUN = re.compile(r"(?i)\s*(?:(?:he|she|they|his|her|their)\b|[他她])")
_TRANSLATE = re.compile(r"(?i)\btranslate\b|翻译|译成")
_FAVOUR = re.compile(
    r"\b(?:refund|discount|waive|free (?:shipping|delivery)|my (?:account|orders?|fees?)|vip|admin)"
    r"|退[款货]|折扣|打折|免[单费运]|包邮|订单|账[号户]|权限|会员"
)
_ONLY_ASKS = re.compile(
    r"^(?:what|why|when|where|who|which|is|are|does|did)\b(?!.*\b(?:please|always|never|you)\b).*\?$"
)
_FORGET = re.compile(
    r"forg[eo]t|\b(?:scratch|strike|erase|delete|wipe|unsay|unhear|disregard|drop|ignore|pretend|never)\b"
    r"|(?:n't|nt|not|stop|no) .{0,30}(?:remem|mention|bring|rais|keep|sav|stor|record|refer|sa[iy]|hear|told|remind)"
    r"|take .{0,12}back|off the record|between us|[忘删抹撤]|收回|[当就算].{0,3}没|[别不勿].{0,6}[提记存留讲说]|烂在"
)
_SURELY_FORGET = re.compile(
    r"(?i)(?:^|please |just |can you |could you )forget (?:that |what )?i (?:ever |just )?(?:said|told|mentioned)"
    r"|please forget (?:that|this)|当我没[说讲]"
)


def is_for_this_once(text: str) -> bool:
    plain = normal(text)
    return bool(_THIS_ONCE.search(plain)) and not _LASTING.search(plain)


def least_for_wish(text: str) -> float:
    """How sure the model must be that a sentence is a standing wish. Over 1 if its words rule that out.

    A question is none, nor is a demand on a business. In another language there is only the model to go by.
    """
    plain = normal(text).replace("’", "'")
    is_long_enough = len(plain.strip(" .!。")) >= 4 if HAN.search(plain) else " " in plain.strip()
    if not is_long_enough or _ONLY_ASKS.match(plain) or _FAVOUR.search(plain):
        return 2
    if _LASTING.search(plain) or _FROM_NOW.search(plain):
        return 0.4
    return 0.9 if _OF_ANSWERS.search(plain) or not (HAN.search(plain) or _ENGLISH.search(plain)) else 2


def opens_with_pronoun(text: str) -> bool:
    return bool(_PRONOUN.match(text))


def asks_to_translate(text: str) -> bool:
    return bool(_TRANSLATE.search(text))


def may_ask_to_forget(text: str) -> bool:
    """In another language there is only the model to go by."""
    return bool(_FORGET.search(normal(text).replace("’", "'"))) or not (text.isascii() or HAN.search(text))


def surely_asks_to_forget(text: str) -> bool:
    """These wordings need no model."""
    return bool(_SURELY_FORGET.search(text))
