"""A sequential pipeline: four agents work on one problem in turn, each after all those before."""

from team import ANSWER_FORMAT, Team, compare

PROBLEM = (
    "An empty tank holds 2,400 litres. One pump adds 30 litres a minute from the start. After 10 "
    "minutes a second pump starts, and adds 45 litres a minute. Another 8 minutes later a leak "
    "opens, and loses 15 litres a minute. How many minutes after the start is the tank full?"
)
EXPECTED = "43"

STAGES = {
    "planner": "Write a plan for the problem, step by step. Do not solve it.",
    "critic": "Check the planner's plan, step by step, and name every mistake or gap.",
    "refiner": "Write a better plan from the planner's plan and the critic's remarks.",
    "solver": f"Solve the problem by the refined plan. {ANSWER_FORMAT}",
}


def solve(team: Team) -> str:
    for agent in STAGES:
        team.join(agent, f"You are the {agent} in a team that solves this problem:\n{PROBLEM}")
    replies = [team.ask(agent, task) for agent, task in STAGES.items()]
    return replies[-1]


if __name__ == "__main__":
    compare(solve, EXPECTED, __doc__)
