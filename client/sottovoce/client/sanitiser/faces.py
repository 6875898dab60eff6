"""Faces and emoji, and their polarity on VADER's scale of -4 to 4.

The ratings are model-labelled: a language model gave them, from each sign's usual use. Signs whose
use is mixed, such as 💀, have none, and training finds what they mean.
"""

import html

GLAD, UNHAPPY = "^_^", "-_-"

_EMOJI = {
    3.0: "😍🥰😻🤩🥳😊😁😄😀😃😘❤♥💕💖💗💓💞💘💝😸",
    2.5: "👍👏🙌💯☺🤗😺😚😙😽🎉🎊💙💚💛💜🧡🤍🤎🩷🩵🩶💟❣♡🫶😋",
    2.0: "🙂😆😂🤣😹😇😎😗👌💪🏆🥇🌟✨💐🌹🥂☻💑💏",
    1.5: "😉😌😛😜😝🤪🤭🤤🥹🤠✌🤘🤙🤟🤝🙏💃🕺💋💌🖤🔥🎁🎈🎂🍾🍻🏅🌞🌈✅",
    -1.5: "😕🫤😐😑😬😓😪😥😦😧😱😵🥱🥴😷🤒🤕🤧🤥🤡🙅🙍🙎🥀⚠⛔🚫❌",
    -2.0: "🙁☹😟😔😒🙄😣😖😩😫😨😰😢😭😿😤😾🤦💢",
    -2.5: "👎😞💔💩👿🤢",
    -3.0: "😠😡🤮",
    -3.5: "🤬🖕",
}
_MOUTHS = {")": 1.5, "d": 2.0, "p": 1.0, "/": -1.4, "(": -1.9}
RATINGS = {
    **{emoji: rating for rating, group in _EMOJI.items() for emoji in group},
    **{
        eyes + nose + mouth: rating
        for eyes in ":;="
        for nose in ("", "-", "'")
        for mouth, rating in _MOUTHS.items()
    },
    "<3": 1.9,
    GLAD: 2.0,
    UNHAPPY: -1.5,
}

# These are faces only with a space on each side: "):" also ends a remark in brackets.
_LONE = {
    GLAD: "(: (-: (; (= :] :-] =] ;] :} :> :3 :* :-* :o) :^) ^^ ^_^ ^__^ ^-^ ^.^ \\o/",
    UNHAPPY: "): )-: )': )= /: :[ :-[ =[ :{ :< :c :C :\\ :-\\ =\\ :| :-| :s :S :-s :-S :@ "
    "-_- -__- -___- -.- >_< >.< >< T_T T.T ;_; ;-; </3",
}
LONE_FACES = {
    spelling: token
    for token, faces in _LONE.items()
    for face in faces.split()
    for spelling in (face, html.escape(face, quote=False))
}

_UNRATED = "😅😏🙃🤔🤨🧐🤐🤫🤯😳😮😯😲😶😴😈🤓🤑🥺🥲🥵🥶🫠🫡🫢🫣💀☠🙀😼🙈🙉🙊🤷👀🤞"
# All that show the writer's own mood, and are no part of what a sentence says.
FACES = " ".join([*RATINGS, *_UNRATED, "xd lol lmao haha hahaha ugh smh"])
