"""One self-contained HTML page about a model, its plan and its verification."""

from mcusplit.report.page import Subject, render_report

__all__ = ["Subject", "render_report"]
