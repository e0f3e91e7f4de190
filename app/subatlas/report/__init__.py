"""The statistics and charts of a snapshot, as one HTML file that opens offline.

`page.write_report` is the entry point. The charts are those of `subatlas.plot`, as inline SVG.
"""
