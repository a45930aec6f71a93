"""Whether a text is evidently not in English: by its script, or by the common words of other languages."""

import html

import regex

# Each language's most common words, but for those that English posts use too, such as "a", "die", "son" and "la".
_COMMON = {
    "Spanish": "al algo aquí así bien como cuando de del donde el ella ellos en es esa ese eso esta está están estas "
    "este esto estoy fue gracias hace hasta las les lo los más mas mejor mi mucho muy nada ni nos otra pero por "
    "porque puede que qué se ser si sí siempre sobre su sus también te tengo tiene todo todos tu un una uno ya jaja",
    "Portuguese": "agora ainda ao aqui assim bem coisa com como da das de depois dos ela ele eles então essa esse "
    "está estou eu foi isso já mais mas meu mesmo minha muito na nada não nao nem nos os ou para pela pelo por porque "
    "pra quando que quem se sem ser seu só sua também tem ter tudo uma vai vc você",
    "French": "au aussi aux avec avoir bien ça ce ces cette comme dans de des donc du elle en est et être faire fait "
    "faut il ils je les leur mais même merci moi mon ne nous ou où oui pas peut pourquoi quand que qui quoi rien sans "
    "se si sont sur ton tous tout très tu un une vous vraiment c'est j'ai qu'il n'est d'un le",
    "Italian": "alla anche che chi ci come cosa così da del della dei di fatto gli grazie hanno il io le lo mai mi "
    "molto nel nella perché più poi questa questo quello quando se sei sempre si sì sono stato ti tutti tutto un una "
    "uno essere c'è",
    "German": "aber als auch auf aus bei bin bitte da dann das dass dem den denn der des diese doch du ein eine einen "
    "einfach er es für ganz gibt hab habe haben hier ich ihr immer ist ja jetzt kann kein keine mal mehr mich mir mit "
    "muss nach nicht nichts noch nur oder schon sehr sein sich sie sind über und viel vom von wenn wie wieder wir "
    "wird zu zum",
    "Dutch": "aan als alleen bij daar dan dat de deze dit dus echt een en er gaat geen gewoon goed heb hebben heeft "
    "heel het hij hoe ik ja je jij kan maar meer mij mijn moet naar niet nog nu om ook te toch uit van veel voor "
    "waar wat weer wel wordt ze zijn zo zou",
    "Hindi": "aap aapka abhi apna apne aur bahut bhai bhi gaya hai hain hoga hota hoti jab ka kar karo ke ki ko koi "
    "kuch kya kyu liye mein mera mere mujhe nahi nhi raha rahe rahi sab se tha tum wala wale woh yaar ye yeh",
    "Indonesian": "ada aja akan aku apa banget bisa dan dari dengan di ini itu juga kalau kamu karena ke kita lagi "
    "mau orang saya sudah tapi tidak untuk yang",
    "Turkish": "ama bana bile bir bu çok da daha de değil diye gibi için ile kadar mı mi ne neden olan şey ve yok",
    "Polish": "ale bardzo być co czy dla jak jest już mi mnie na nie po przez się są tak tego tylko że",
    "Swedish": "att av bara den det där en ett för har här inte jag kan med mig när och om på så som är ikke jeg og",
}
_ENGLISH = (
    "about after again all and any are at back be because been but by can can't could day did didn't does doesn't "
    "don't for from get go going good got great had has have he here him his how i i'm if in is it it's its just know "
    "like love make more much my new not now of on one only or our out people really right say see she should some "
    "still than thanks that that's the their them then there they think this time to today too up us very want was "
    "way we well were what when who why will with work would you you're your"
)
_WORDS = [frozenset(words.split()) for words in _COMMON.values()]
_OURS = frozenset(_ENGLISH.split())
_NO_LANGUAGE = regex.compile(r"https?://\S+|www\.\S+|[@#]\w+|<\w+>")
_WORD = regex.compile(r"\p{Latin}+(?:'\p{Latin}+)?")
_OTHER_SCRIPT = regex.compile(r"(?V1)[\p{L}--[\p{Latin}\p{Common}]]")
_LOOKED_AT = 2000


def is_foreign(text: str) -> bool:
    """A text that gives little sign, such as a name or two words, passes for English."""
    text = _NO_LANGUAGE.sub(" ", html.unescape(text[:_LOOKED_AT])).lower().replace("’", "'")
    words = _WORD.findall(text)
    if len(_OTHER_SCRIPT.findall(text)) > max(1, sum(map(len, words)) / 2):  # Many scripts write no vowels.
        return True
    distinct = set(words)
    signs = max(len(distinct & common) for common in _WORDS) + any(not word.isascii() for word in distinct)
    return signs >= 2 and signs > 1.5 * len(distinct & _OURS)
