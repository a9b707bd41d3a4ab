"""Help that is grouped by task, with the common things first."""

from collections.abc import Mapping

import click

# By the names of the commands' arguments. Those of no task are the command's own, and come first.
COMMON = "boards output inputs calibration class_labels emulate ports form report as_json"
OPTION_TASKS = {
    "Loading the model": "input_shapes state allow_code custom_objects providers",
    "Quantising": "quantize min_agreement calibration_labels",
    "Preparing samples": "scale mean window stride columns",
    "Pictures and boxes": (
        "resize interpolation framing channel_order camera decode anchors save_pictures"
    ),
    "Sound and events": "front_end incremental threshold smoothing pause_ms background",
    "Fitting and speed": "optimize stream_input bits fit max_flash max_accuracy_drop prune",
    "Cutting for several boards": (
        "split_at auto parts config per_layer objective link baud offload_after"
    ),
    "The generated code": "name backend libraries",
    "Checking": "labels samples seed golden repeat rtol atol profile trace save_outputs",
    "Hardware and CI": (
        "flash_command reflash timeout_seconds require_hardware max_latency_ms min_accuracy junit"
    ),
    "Training goldens": "is_training loss optimizer learning_rate iterations batch input_kind show",
    "General": "project_file ignores_project help",
}
COMMAND_TASKS = {
    "Start here": "demo init analyze run generate",
    "The steps of run": "build flash verify",
    "Files from a model": "split compress record selftest",
    "Your machine and your build": "boards doctor hook serve",
}
# Fewer read better as one list.
LEAST_GROUPED_OPTIONS = 12
Row = tuple[str, str]


def _write(
    formatter: click.HelpFormatter, first: str, tasks: Mapping[str, str], rows: dict[str, Row]
) -> None:
    sections = {
        title: [rows.pop(name) for name in names.split() if name in rows]
        for title, names in tasks.items()
    }
    sections[first][:0] = rows.values()
    for title, section in sections.items():
        if section:
            with formatter.section(title):
                formatter.write_dl(section)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        rows = {
            "help" if "--help" in x.opts else x.name or "": row
            for x in options
            if (row := x.get_help_record(ctx))
        }
        if len(rows) < LEAST_GROUPED_OPTIONS:
            super().format_options(ctx, formatter)
        else:
            _write(formatter, "Common options", {"Common options": COMMON, **OPTION_TASKS}, rows)


class Group(click.Group):
    command_class = Command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {name: (name, x.get_short_help_str(90)) for name, x in self.commands.items()}
        _write(formatter, "Start here", COMMAND_TASKS, rows)
