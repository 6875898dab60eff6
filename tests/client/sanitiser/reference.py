"""docs/vectors.md carried out one character and one term at a time. It shares no product code."""

import hmac
import html
import re
import struct
import unicodedata
from collections import defaultdict

import mmh3
import regex
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

PUNCTUATION = "!?.,;。、،؛؟।"
INVISIBLE = {0xAD, 0x61C, 0x640, 0xFEFF, *range(0x200C, 0x2010), *range(0x202A, 0x202F)}
INVISIBLE |= {*range(0x2060, 0x206A), *range(0xFE00, 0xFE10)}
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
FACES = [eyes + nose + mouth for eyes in ":;=" for nose in ("", "-", "'") for mouth in "()/dp"]


def derive(secret, label, length=32):
    extracted = hmac.digest(bytes(32), secret, "sha256")
    return hmac.digest(extracted, f"sottovoce/1/{label}\x01".encode(), "sha256")[:length]


def aes(key, low, high):
    return (
        Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(struct.pack("<2Q", low, high))
    )


def normalise(text):
    text = re.sub(r"&#?[0-9A-Za-z]{1,8};", lambda found: html.unescape(found[0]), text)
    text = "".join("'" if c in "`´ʼ‘’′" else c for c in text if ord(c) not in INVISIBLE)
    kept, run = [], 0
    for character in text:
        run = run + 1 if has(character, r"[\p{M}ﾞﾟ]") else 0
        kept += [character] * (run <= 30)
    folded = unicodedata.normalize("NFKD", "".join(kept)).casefold()
    return unicodedata.normalize("NFC", folded.replace("i\u0307", "i"))


def has(character, kind):
    return bool(regex.fullmatch(kind, character))


def tokens(text):
    text, found, at = normalise(text) + "  ", [], 0

    def letter(place):
        return has(text[place], r"[\p{L}\p{N}]") and not has(text[place], UNSPACED)

    def sign(signs):
        return next(
            (
                sign
                for sign in signs
                if text.startswith(sign, at)
                and not (sign[-1].isalpha() and has(text[at + len(sign)], r"\w"))
            ),
            None,
        )

    while at < len(text):
        end = at + 1
        if letter(at):
            while letter(end) or has(text[end], r"\p{M}") or (text[end] == "'" and letter(end + 1)):
                end += 1
            found.append(text[at:end])
        elif has(text[at], r"[\p{L}\p{N}]"):
            while has(text[end], r"\p{M}"):
                end += 1
            found.append(text[at:end])
        elif markup := sign(["<br", "://"]):
            end = at + len(markup)
        elif face := sign([*FACES, "<3", *PUNCTUATION]):
            end = at + len(face)
            found.append(face)
        elif has(text[at : at + 2], r"\p{Regional_Indicator}{2}"):
            end = at + 2
            found.append(text[at:end])
        elif has(text[at], r"[\p{So}\p{Extended_Pictographic}]"):
            found.append(text[at])
        at = end
    return found


def digest(term, secret):
    seed = int.from_bytes(derive(secret, "mmh3 seed", 4), "little")
    halves = (0, 0)
    for symbol in term.split(" "):
        own = mmh3.hash64(symbol.replace("ı", "i").encode(), seed, signed=False)
        halves = [(a * 0x9E3779B97F4A7C15 + b) % 2**64 for a, b in zip(halves, own, strict=True)]
    return halves


def positions(term, secret, spec):
    values = [
        struct.unpack("<4I", aes(derive(secret, f"positions {j // 4}"), *digest(term, secret)))[
            j % 4
        ]
        % spec.positions
        for j in range(spec.hashes)
    ]
    return values if spec.scheme == "classic" else [sum(values) % spec.positions]


def terms(text, spec):
    """Each occurrence of a term, and its weight."""
    words = [word for word in tokens(text) if spec.punctuation or word not in PUNCTUATION]
    found = [
        (" ".join(words[start : start + length]), 1)
        for length in range(spec.ngrams[0], spec.ngrams[1] + 1)
        for start in range(len(words) - length + 1)
    ]
    if spec.char_ngrams:
        found += [
            ("[" + f"_{word}_"[start : start + length] + "]", 1)
            for word in words
            for length in range(spec.char_ngrams[0], spec.char_ngrams[1] + 1)
            for start in range(len(word) + 3 - length)
        ]
    return [(term.replace("ı", "i"), weight) for term, weight in found]


def row(text, secret, spec):
    weights = defaultdict(list)
    for term, weight in terms(text, spec):
        for position in positions(term, secret, spec):
            weights[position].append(weight)
    combine = max if spec.weighting == "presence" else sum
    return {position: combine(weights[position]) for position in sorted(weights)}


def document_digest(text, secret):
    words, total = tokens(text), 0
    for place, word in enumerate(words):
        product = digest(word, secret)[0] * (2 * place + 1) % 2**64
        total += product ^ (product >> 32)
    return struct.unpack("<2Q", aes(derive(secret, "documents"), total % 2**64, len(words)))[0]
