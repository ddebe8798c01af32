"""The `[states]` table of a recipe."""

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt


class StateSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    k: PositiveInt = 32
    text_arm: bool = True  # also train the baseline that `eval` compares with
    held_out: PositiveInt = 300  # for each task
    projector_width: PositiveInt = 256
    # The share of tuning lessons shown without state tokens, as a request without them is served.
    text_alone: float = Field(default=0.1, ge=0, lt=1)
    # What a stage's batch counts: rounds of one lesson a task, each asked alone, or else
    # conversations of all the lessons on a situation.
    rounds: bool = False
    probe_lessons: NonNegativeInt = 2000  # for each task; 0 fits no probes
    # Steps in which a new projector learns from the probes. Then only its last layer is tuned.
    priming_steps: NonNegativeInt = 0
    # The share of a probe's chances in the target for an answer on a scale.
    soft_targets: float = Field(default=0, ge=0, le=1)
    # DAPO: replies sampled for each question, their length, and updates made from one sampling.
    group: int = Field(default=8, ge=2)
    max_tokens: PositiveInt = 48
    updates: PositiveInt = 2
