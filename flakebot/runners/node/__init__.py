"""JavaScript and TypeScript: `node --test`, Vitest and Jest."""
