"""Reading what a user names as labelled data: tables, cohort sheets, annotations and teaching."""
