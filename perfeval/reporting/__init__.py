"""Results as people read them: tables, plots, pictures, Markdown and HTML."""
