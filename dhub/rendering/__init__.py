"""From a result's description to what a person sees.

A result builds one `document.Document` of headlines, paragraphs, tables and charts. `terminal` renders it as text, and
`html` as a notebook cell or a report, which `report_file` writes. `formats` turns numbers into text, and `charts` holds
the look that all charts share. Nothing here knows a result, and matplotlib loads only when a chart is drawn.
"""
