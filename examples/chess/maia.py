"""Maia as a specialist. A state is a FEN, and a change is a move."""

import os
import re
from pathlib import Path

import chess
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from examples.chess.leela import Network, Reading

FEN = re.compile(
    r"(?:[1-8pnbrqkPNBRQK]{1,8}/){7}[1-8pnbrqkPNBRQK]{1,8} [wb] [KQkq-]{1,4} (?:-|[a-h][36])"
)
DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
JUMPS = [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)]
STEPS = [(x * far, y * far) for x, y in DIRECTIONS for far in range(1, 8)] + JUMPS
PROMOTIONS = [chess.ROOK, chess.BISHOP, chess.QUEEN]  # a knight's counts as the plain move
NAMED = 3  # moves in the text answer

Ranking = list[tuple[chess.Move, float]]


class Maia:
    def __init__(self, weights: Path | None = None) -> None:
        self.network = Network(weights or Path(os.environ["MAIA_WEIGHTS"]))

    def find_state(self, text: str) -> str | None:
        return next(reversed(FEN.findall(text)), None)

    def imagine(self, state: str, change: str) -> str:
        board = chess.Board(state)
        board.push_san(change)
        return board.epd()

    def consult(self, state: str) -> tuple[str, Tensor]:
        """The three likeliest moves and the expected score, which is what an engine prints."""
        board = chess.Board(state)
        reading = self.read(board)
        moves = ranked(board, reading)
        named = [f"{board.san(move)} {chance:.0%}" for move, chance in moves[:NAMED]]
        text = f"{', '.join(named) or 'No moves'}; score {score(reading):.0%}"
        return text, self.vector(board, reading, moves)

    def vector(self, board: chess.Board, reading: Reading, moves: Ranking) -> Tensor:
        # By quarter of the board: a few thousand lessons cannot teach a projector 4,096 inputs.
        return torch.cat([avg_pool2d(reading.trunk, 4).flatten(), reading.value_hidden])

    def read(self, board: chess.Board) -> Reading:
        return self.network(_planes(board))


class Lookahead(Maia):
    """The same text answer. Its vector also reads the position after each move that it names."""

    def vector(self, board: chess.Board, reading: Reading, moves: Ranking) -> Tensor:
        named = [move for move, _ in moves[:NAMED]] or [chess.Move.null()]
        readings, outputs = [], []
        for move in named:
            board.push(move)
            readings.append(reply := self.read(board))
            outputs.append(torch.cat([_choice(ranked(board, reply)), reply.outcome]))
            board.pop()
        outputs += outputs[-1:] * (NAMED - len(named))
        squares, after = reading.trunk.flatten(1), readings[0]
        target = named[0].to_square ^ (0 if board.turn else 56)
        here = [squares.mean(1), squares.amax(1), squares[:, target], reading.value_hidden]
        there = [after.trunk.mean((1, 2)), after.value_hidden]
        return torch.cat([*here, *there, _choice(moves), *outputs])


def _choice(moves: Ranking) -> Tensor:
    """How forced it is. This names no move, and does not count them."""
    chances = torch.tensor([chance for _, chance in moves] + [0.0] * NAMED)
    top, doubt = chances[:NAMED], torch.special.entr(chances).sum(0, keepdim=True)
    return torch.cat([top, (top + 1e-3).log(), doubt, torch.tensor([not moves])])


def score(reading: Reading) -> float:
    return float(reading.outcome[0] + reading.outcome[1] / 2)


def ranked(board: chess.Board, reading: Reading) -> Ranking:
    moves, policy = list(board.legal_moves), reading.policy.numpy()
    logits = torch.tensor([policy[_place(board, move)] for move in moves])
    return sorted(zip(moves, logits.softmax(0).tolist(), strict=True), key=lambda pair: -pair[1])


def _planes(board: chess.Board) -> Tensor:
    """As the side to move sees it. The position stands in for the seven before it."""
    seen = board if board.turn else board.mirror()
    pieces = torch.zeros(13, 64)
    for square, piece in seen.piece_map().items():
        pieces[piece.piece_type - 1 + (0 if piece.color else 6), square] = 1
    rights = (seen.has_queenside_castling_rights, seen.has_kingside_castling_rights)
    castling = [has(side) for side in (chess.WHITE, chess.BLACK) for has in rights]
    constants = torch.tensor([*castling, not board.turn, board.halfmove_clock, 0, 1]).float()
    return torch.cat([pieces.repeat(8, 1), constants[:, None].expand(-1, 64)]).view(-1, 8, 8)


def _place(board: chess.Board, move: chess.Move) -> tuple[int, int, int]:
    flip = 0 if board.turn else 56
    rank, file = divmod(move.from_square ^ flip, 8)
    to_rank, to_file = divmod(move.to_square ^ flip, 8)
    if board.is_castling(move):  # stored as the king taking its rook
        to_file = 7 if to_file > file else 0
    if move.promotion in PROMOTIONS:
        return 64 + 3 * (to_file - file + 1) + PROMOTIONS.index(move.promotion), rank, file
    return STEPS.index((to_file - file, to_rank - rank)), rank, file
