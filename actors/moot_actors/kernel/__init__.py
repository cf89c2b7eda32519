"""The kernel supervises actors, and defines their deadlines, events, results and journal."""
