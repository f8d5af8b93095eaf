"""From traffic and limits to deployments: screen by formula, confirm by replay, and price."""
