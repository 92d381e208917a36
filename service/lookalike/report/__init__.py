"""Self-contained HTML reports. Each kind has a module whose `render(result, rows)` makes one."""
