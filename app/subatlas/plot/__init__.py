"""Every chart and table of `plot` and of the report.

A `Panel` computes a chart's values from a `PlotContext`, and `catalogue` lists the panels. The
classes in `charts` draw those values with matplotlib, and `output.plot_chart` is the entry point.
`anonymity` has the rules that apply without `--include-users`.
"""
