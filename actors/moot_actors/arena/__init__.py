"""An arena: contestants plan or implement one task, and are ranked by verification first."""
