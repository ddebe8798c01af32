"""Split evidence: two agents each hold half of the facts, and take turns until one can answer."""

from team import ANSWER_FORMAT, Team, compare

ROUNDS = 2
QUESTION = "In which year did the bridge open that trains cross to reach the Larkspur kettle works?"
EXPECTED = "1911"

# The places are fictional, so no model knows the answer. The chain of facts changes hands thrice.
EVIDENCE = {
    "north": [
        "Larkspur kettles are made at a works in Dunmarrow. The firm's shop is in Ashwick.",
        "The Fenside line crosses the river Orle on the Tern Viaduct.",
        "The Upland line crosses the river Orle on the Heron Bridge.",
        "Bellwether kettles have been made in Coldharbour Cross since 1874.",
        "The Otter Bridge, which opened in 1926, carries only road traffic.",
    ],
    "south": [
        "Dunmarrow's only station is the last stop of the Fenside line.",
        "Ashwick and Coldharbour Cross are both served by the Upland line.",
        "The Heron Bridge opened in 1893, and was widened in 1952.",
        "Work on the Tern Viaduct began in 1907, and it opened four years later.",
        "The Orle flooded in 1931, and closed both railways for a month.",
    ],
}


def solve(team: Team) -> str:
    for agent, facts in EVIDENCE.items():
        role = f"You are {agent}. You and a partner, who has other facts, must answer a question."
        team.join(agent, "\n".join([role, f"Question: {QUESTION}", "Your facts:", *facts]))
    for _ in range(ROUNDS):
        for agent in EVIDENCE:
            team.ask(agent, "Think step by step. Tell your partner what you know and still need.")
    return team.ask("north", f"Now answer the question. {ANSWER_FORMAT}")


if __name__ == "__main__":
    compare(solve, EXPECTED, __doc__)
