"""Writes lessons for `hylat-bridge train --lessons` from Lichess puzzles and games."""

import argparse
import csv
import gzip
import json
from bisect import bisect
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import chess
import chess.pgn

from examples.chess.maia import Maia, ranked, score

Lesson = dict[str, Any]

WORTH = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}
RATING_BANDS = (900, 1300, 1700, 2100)
POPULARITY_BANDS = (75, 88, 92, 95)
HELD_OUT_PUZZLES = 1000
# Only so many get the questions that Maia answers. They cost time, and are learned from fewer.
QUESTIONED_PUZZLES = 2500


def lesson(board: chess.Board, task: str, question: str, answer: object, **more: Any) -> Lesson:
    fields = {"task": task, "situation": board.epd(), "question": question, "answer": str(answer)}
    return fields | more


def grounding(maia: Maia, board: chess.Board) -> Iterator[Lesson]:
    """The paper's four kinds of stage 1 question: legal moves, description, evaluation, line."""
    reading = maia.read(board)
    lead = sum(
        WORTH.get(piece.piece_type, 0) * (1 if piece.color == board.turn else -1)
        for piece in board.piece_map().values()
    )
    mobility = ("few", "some", "many")[bisect((20, 35), board.legal_moves.count())]
    material = ("behind", "level", "ahead")[bisect((-1, 2), lead)]
    outlook = ("worse", "even", "better")[bisect((0.4, 0.6), score(reading))]
    line, after = [ranked(board, reading)[0][0]], board.copy()
    after.push(line[0])
    line += [move for move, _ in ranked(after, maia.read(after))[:1]]
    spelled = " ".join([board.san(line[0]), *map(after.san, line[1:])])
    yield lesson(board, "legal_moves", "How many legal moves?", mobility, grounding=True)
    yield lesson(board, "material", "How is my material?", material, grounding=True)
    yield lesson(board, "evaluation", "How do I stand?", outlook, grounding=True)
    yield lesson(board, "best_line", "Best line?", spelled, grounding=True)


def puzzle(maia: Maia, row: dict[str, str], rng: Random, questioned: bool) -> Iterator[Lesson]:
    """Difficulty comes first, so that `eval` leads with it."""
    board = chess.Board(row["FEN"])
    board.push_uci(row["Moves"].split()[0])  # the opponent's move sets the puzzle
    level = bisect(RATING_BANDS, int(row["Rating"])) + 1
    yield lesson(board, "difficulty", "Puzzle difficulty, 1 to 5?", level, scoring="scale")
    if "Popularity" in row:
        level = bisect(POPULARITY_BANDS, int(row["Popularity"])) + 1
        yield lesson(board, "interest", "Puzzle interest, 1 to 5?", level, scoring="scale")
    if questioned:
        yield from grounding(maia, board)
        move = board.san(rng.choice(list(board.legal_moves)))
        after = maia.read(chess.Board(maia.imagine(board.epd(), move)))
        outlook = ("better", "even", "worse")[bisect((0.4, 0.6), score(after))]
        yield lesson(board, "what_if", f"How do I stand after {move}?", outlook, consult=move)


def human_moves(maia: Maia, game: chess.pgn.Game, rng: Random) -> Iterator[Lesson]:
    """The reply lists three candidates, and is scored by the rank of the move that was played."""
    nodes = list(game.mainline())[10:]  # openings recur, so they would leak into the test
    for node in rng.sample(nodes, min(12, len(nodes))):
        board = node.parent.board()
        likely = [move for move, _ in ranked(board, maia.read(board)) if move != node.move]
        answer = ", ".join(map(board.san, [node.move, *likely[:2]]))
        yield lesson(board, "move", "What does a human play?", answer, scoring="ranked")


def write(maia: Maia, puzzles: list[dict[str, str]], games: list[Any], path: Path) -> None:
    rng = Random(0)
    lessons = [
        each
        for n, row in enumerate(puzzles)
        for each in puzzle(maia, row, rng, n < QUESTIONED_PUZZLES)
    ]
    lessons += [each for game in games for each in human_moves(maia, game, rng)]
    path.write_text("".join(json.dumps(each) + "\n" for each in lessons), encoding="utf-8")
    print(f"{path}: {len(lessons)} lessons")


def sample(path: Path, count: int) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return Random(0).sample(rows, min(count, len(rows)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the puzzles and the games")
    parser.add_argument("out", type=Path)
    parser.add_argument("--puzzles", type=int, default=12000, help="how many to train on")
    args = parser.parse_args()
    maia = Maia()
    with gzip.open(args.data / "games-test.pgn.gz", "rt", encoding="utf-8-sig") as file:
        games = list(iter(lambda: chess.pgn.read_game(file), None))
    cut = len(games) // 4  # by game, so that no game is on both sides
    args.out.mkdir(parents=True, exist_ok=True)
    training = sample(args.data / "puzzles-train.csv.gz", args.puzzles)
    write(maia, training, games[cut:], args.out / "chess-train.jsonl")
    held_out = sample(args.data / "puzzles-test.csv.gz", HELD_OUT_PUZZLES)
    write(maia, held_out, games[:cut], args.out / "chess-test.jsonl")


if __name__ == "__main__":
    main()
