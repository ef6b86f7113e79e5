"""From observers' files to checked answers."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from fastsim.errors import InputError
from learners.answer import Answer, File, Outcome, Question, Reading
from learners.model import Model
from learners.registry import inference_for


def each_answer(
    model: Model,
    paths: Sequence[File],
    *,
    first: int | None = None,
    source_redshift: Sequence[float] | float | None = None,
    off_source: Sequence[File] = (),
    least_x_hi: float | None = None,
    **reading: Unpack[Reading],
) -> Iterator[Outcome]:
    """Answer the observations in some files, one at a time, as `learners predict` does.

    Each global spectrum is an observation. All forest sightlines together make one.

    Parameters
    ----------
    model : Model
    paths : sequence of paths
        Files or datasets.
    first : int, optional
        Take only this many spectra of each file, or this many sightlines.
    source_redshift : float or sequence, optional
        For the forest: of all sightlines, or of each.
    off_source : sequence of paths
        For the forest: one file of blank sky for all files, or one for each.
    least_x_hi : float, optional
        For the forest: the least x_hi that the limit assumes. By default 0.1.
    **reading
        `column`, `unit`, `frequency_unit` and `row`, as for `fastsim.read_spectra`.

    Yields
    ------
    Answer or fastsim.InputError
        A global spectrum or file that cannot be answered gives its error, and the rest go on.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> np.save("two.npy", data["spectrum"][:2] * [[1], [1000]])
    >>> [type(each).__name__ for each in learners.each_answer(learners.fit(data, "models/sky"), ["two.npy"])]
    ['Answer', 'RefusedError']
    """
    if first is not None and first < 1:
        raise InputError("--first must be 1 or more")
    if isinstance(paths, str):
        raise InputError(f"give a list of files, as in [{paths!r}]")
    question = Question(paths, reading, first, source_redshift, off_source, least_x_hi)
    return inference_for(model.recipe.probe).answers(model, question)


def answer_files(
    model: Model,
    paths: Sequence[File],
    *,
    first: int | None = None,
    source_redshift: Sequence[float] | float | None = None,
    off_source: Sequence[File] = (),
    least_x_hi: float | None = None,
    **reading: Unpack[Reading],
) -> list[Answer]:
    """All of `each_answer`, or the first error.

    Parameters
    ----------
    model, paths, first, source_redshift, off_source, least_x_hi, **reading
        As for `each_answer`.

    Returns
    -------
    list of Answer

    Raises
    ------
    RefusedError
        For an observation that the model must not answer.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> (answer,) = learners.answer_files(learners.fit(data, "models/sky"), [data.path], row=3)
    >>> answer.to_dataframe().columns.tolist()
    ['estimate', 'low95', 'low68', 'median', 'high68', 'high95']
    """
    answers = []
    for outcome in each_answer(
        model,
        paths,
        first=first,
        source_redshift=source_redshift,
        off_source=off_source,
        least_x_hi=least_x_hi,
        **reading,
    ):
        if isinstance(outcome, InputError):
            raise outcome
        answers.append(outcome)
    return answers
