"""Whole files and folders: joins the file types to the pipeline, and guards what is on disk."""
