"""`rank`: any number of runs in the order of one figure."""

from contextlib import ExitStack

from perfeval.cli.references import expanded, nickname
from perfeval.comparison.ranking import rank, refuse_too_many
from perfeval.comparison.ranking_runs import Entrant, Reasons, leaving_out
from perfeval.core.errors import InputError
from perfeval.core.settings.commands import RankConfig
from perfeval.reporting import ranking_report as report
from perfeval.reporting import ranking_tables as tables
from perfeval.reporting.console import print_table
from perfeval.runs.artifacts import results_of, scoring_runs_in
from perfeval.runs.run import Run
from perfeval.store.folder import write_config

LOGGED = ("rank", "value", "low", "high", "share_best")


def run(config: RankConfig, run: Run) -> None:
    if not config.runs and not config.experiment_name:
        raise InputError("There is nothing to rank. Add runs=[A,B,...] or experiment_name=...")
    left_out: Reasons = {}
    given = [reference for pattern in config.runs for reference in expanded(pattern)]
    nicknames = {reference: nickname(reference) for reference in given}
    if config.experiment_name:
        nicknames |= _of_experiment(config.experiment_name, left_out)
    refuse_too_many(len(nicknames))  # before any is downloaded
    with ExitStack() as downloads:
        entrants = []
        for reference, name in nicknames.items():
            with leaving_out(reference, left_out):
                folder = downloads.enter_context(results_of(reference, "runs"))
                entrants.append(Entrant(reference, folder, name))
        ranking = rank(entrants, config.by, config.bootstrap, config.seed, left_out)
    for reference in ranking.left_out.keys() & (nicknames.keys() - set(given)):
        if not reference.startswith(nicknames[reference]):  # an id alone tells people nothing
            ranking.left_out[reference] += f' It is named "{nicknames[reference]}".'
    for reference in sorted({reference for reference in given if given.count(reference) > 1}):
        ranking.notes.append(f"{reference} is given more than once, and counts once.")

    standings = ranking.overall.standings
    leader = ranking.members[standings[0].name].reference
    by = ranking.overall.key
    run.describe(f"{len(standings)} runs by {by}", config, by=by, leader=leader)
    run.log_dataset(ranking.inputs.dataset, "evaluation")
    run.log_metrics({"ranked_runs": len(standings), "left_out_runs": len(ranking.left_out)})
    for standing in standings:
        run.log_metrics({key: getattr(standing, key) for key in LOGGED}, "ranking", standing.name)
    run.log_metrics({key: getattr(standings[0], key) for key in LOGGED[1:]}, "leader")
    write_config(run.out, config)
    report.write_ranking(ranking, config, run.out, run.id)
    run.log_table("ranking", tables.ranking_rows(ranking))

    shown = tables.standings_table(ranking)
    print_table(shown, shown.title)
    print(report.answer(ranking), *ranking.caveats, *ranking.notes, sep="\n")
    for reference, reason in ranking.left_out.items():
        print(f"Left out {reference}: {reason}")


def _of_experiment(name: str, left_out: Reasons) -> dict[str, str]:
    """Its finished runs' names, by id."""
    runs = scoring_runs_in(name)
    if not runs:
        raise InputError(
            f"experiment_name={name} has no run of analyze, baseline, train or track. Name another."
        )
    for info in runs:
        if info.status != "FINISHED":
            left_out[info.run_id] = f"it has not finished: its status is {info.status}."
    finished = [info for info in runs if info.status == "FINISHED"]
    names = [info.run_name for info in finished]
    return {
        info.run_id: info.run_name if names.count(info.run_name) == 1 else info.run_id[:8]
        for info in finished
    }
