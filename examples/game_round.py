"""Judge a game in which players replace the marked word of a headline.

Entries rank by score. Some words score high in any headline, so a word counts once per game.
Sensitive entries are disqualified if the model has that output, which the bundled ones lack.
"""

import re

from funny_runtime import InputError, Rating, Scorer

MAX_SENSITIVE = 0.2
PLAYERS = ["Ann", "Bo", "Cy"]
ROUNDS = {
    "Senate <votes/> on budget after a week of delays": ["naps", "dances", "underwear"],
    "President meets <leaders/> at climate summit": ["penguins", "snowmen", "Underwear!"],
    "Mayor promises to <fix/> every road by spring": ["lick", "eat", "underwear"],
    "Farmers demand higher prices for <milk/>": ["scarecrows", "corpses", "naps"],
}


def rank_entries(
    scorer: Scorer, headline: str, entries: dict[str, str], used_words: set[str]
) -> list[tuple[str, Rating]]:
    """Return the qualifying players and ratings, best first. Adds the entries to `used_words`."""
    ratings = {}
    for player, word in entries.items():
        try:
            rating = scorer.rate(headline, word)
        except InputError as error:
            print(f"{player} is disqualified: {error}")
            continue
        key = re.sub(r"[\W_]", "", word.casefold())
        if key in used_words:
            print(f"{player} is disqualified: {word!r} was already played")
        elif rating.sensitive is not None and rating.sensitive > MAX_SENSITIVE:
            print(f"{player} is disqualified: the entry is sensitive")
        else:
            ratings[player] = rating
        used_words.add(key)
    return sorted(ratings.items(), key=lambda item: item[1].score, reverse=True)


if __name__ == "__main__":
    scorer, used_words = Scorer(), set[str]()
    for headline, words in ROUNDS.items():
        entries = dict(zip(PLAYERS, words, strict=True))
        for player, rating in rank_entries(scorer, headline, entries, used_words):
            print(f"{rating.score:.2f}  {player:<4}{rating.edited}")
        print()
