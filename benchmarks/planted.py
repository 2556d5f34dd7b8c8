"""Public releases of ten shapes, each with a model-written workflow, regression and flaky test."""

from dataclasses import dataclass, field

PYTHON = {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}}
JS_FLAKE = "test('a sample', () => {{\n  const n = Math.floor(Math.random() * 5);\n  {}\n}});\n"


@dataclass(frozen=True)
class Release:
    shape: str
    spec: str
    """`name==version` on PyPI, or `name@version` on npm."""
    steps: list[str]
    """The last runs the tests."""
    regression: tuple[str, str, str]
    """A file, a text in it, and what takes that text's place."""
    flake: tuple[str, str]
    """A new test file, which fails two times in five."""
    root: str = "."
    job: dict = field(default_factory=dict)
    restore: str = "true"
    """Shell text that makes what the repository has, and the release leaves out."""


RELEASES = {
    "django-filter": Release(
        "Django, database",
        "django-filter==26.2",
        ["uv pip install tox tox-uv", "tox -e py311-django52"],
        ("django_filters/utils.py", 'capfirst(" ".join(verbose_expression))', '" ".join(verbose_expression)'),
        (
            "tests/test_sample.py",
            """
            import random

            from django.test import TestCase

            from django_filters import FilterSet

            from .models import User


            class SampleTests(TestCase):
                def test_a_sample(self):
                    class ByName(FilterSet):
                        class Meta:
                            model, fields = User, ["username"]

                    User.objects.create(username=random.choice("aaabb"))
                    self.assertEqual(ByName({"username": "a"}).qs.count(), 1)
            """,
        ),
    ),
    "markupsafe": Release(
        "C extension",
        "markupsafe==3.0.4",
        ["uv pip install -e . --group tests", "pytest"],
        ("src/markupsafe/_speedups.c", "*outp++ = '9';", "*outp++ = '8';"),
        (
            "tests/test_sample.py",
            """
            import random

            from markupsafe import escape


            def test_a_sample():
                assert len(escape(random.choice("abc<>"))) == 1
            """,
        ),
    ),
    "pytorch-warmup": Release(
        "torch, unittest",
        "pytorch-warmup==0.2.0",
        ["uv pip install -e .", "python -m unittest"],
        ("pytorch_warmup/untuned.py", "int(1.0 / (1.0-beta2))", "int(3.0 / (1.0-beta2))"),
        (
            "test/test_sample.py",
            """
            import unittest

            import torch

            import pytorch_warmup as warmup


            class TestSample(unittest.TestCase):
                def test_a_sample(self):
                    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=torch.rand(1).item())
                    warmup.LinearWarmup(optimizer, warmup_period=10)
                    self.assertLess(optimizer.param_groups[0]["lr"], 0.06)
            """,
        ),
    ),
    "cleo": Release(
        "Poetry",
        "cleo==2.2.1",
        ["uv tool run poetry install --without doc", "pytest"],
        ("src/cleo/_utils.py", "if secs < fmt.threshold", "if secs <= fmt.threshold"),
        (
            "tests/test_sample.py",
            """
            import random

            from cleo._utils import format_time


            def test_a_sample():
                assert "min" not in format_time(random.choice([5, 10, 20, 300, 600]))
            """,
        ),
        restore="rm -f setup.py; uv tool run poetry lock",
    ),
    "cachetools": Release(
        "tox",
        "cachetools==8.0.5",
        ["uv pip install tox tox-uv", "tox -e py"],
        ("src/cachetools/keys.py", "return args + _kwmark + tuple(sorted(kwargs.items()))", "return args"),
        (
            "tests/test_sample.py",
            """
            import random

            from cachetools import LRUCache


            def test_a_sample():
                cache = LRUCache(3)
                cache.update({key: key for key in range(5)})
                assert random.randrange(5) in cache
            """,
        ),
    ),
    "opentelemetry-api": Release(
        "Monorepo",
        "opentelemetry-api==1.46.2",
        ["uv pip install -e . pytest", "pytest tests/baggage"],
        ("src/opentelemetry/baggage/__init__.py", "    baggage.pop(name, None)\n", ""),
        (
            "tests/baggage/test_sample.py",
            """
            import random

            from opentelemetry import baggage


            def test_a_sample():
                assert baggage.get_baggage(random.choice("aaabb"), baggage.set_baggage("a", 1)) == 1
            """,
        ),
        root="opentelemetry-api",
    ),
    "async-lru": Release(
        "asyncio",
        "async-lru==2.5.0",
        ["uv pip install -e . 'pytest<9' pytest-asyncio pytest-cov pytest-timeout", "pytest"],
        ("async_lru/__init__.py", "return self.__wrapper.cache_parameters()", "return None"),
        (
            "tests/test_sample.py",
            """
            import asyncio
            import random

            from async_lru import alru_cache


            async def test_a_sample():
                @alru_cache
                async def double(n):
                    return 2 * n

                await asyncio.gather(*map(double, (0, 1, 2, random.randrange(5))))
                assert double.cache_info().misses == 3
            """,
        ),
    ),
    "zod": Release(
        "Vitest, pnpm",
        "zod@3.25.76",
        ["npx --yes pnpm@10 install --frozen-lockfile", "npx vitest run"],
        ("v3/types.js", "parsedType !== ZodParsedType.nan", "parsedType === ZodParsedType.nan"),
        (
            "src/v3/tests/sample.test.ts",
            'import { expect, test } from "vitest";\nimport * as z from "zod/v3";\n\n'
            + JS_FLAKE.format("expect(z.number().max(2).safeParse(n).success).toBe(true);"),
        ),
        # A tenth of its test files is enough to show the set-up.
        restore="""
            find src -name '*.test.ts' ! -path 'src/v3/tests/[mno]*' -delete
            npx --yes pnpm@10 add -D vitest@3
        """,
    ),
    "exponential-backoff": Release(
        "Jest, TypeScript",
        "exponential-backoff@3.1.3",
        ["npm ci", "npm test"],
        ("src/jitter/no/no.jitter.ts", "return delay;", "return delay + 1;"),
        (
            "src/sample.spec.ts",
            'import { noJitter } from "./jitter/no/no.jitter";\n\n'
            + JS_FLAKE.format("expect(noJitter(n)).toBeLessThan(3);"),
        ),
        # The release asks for Jest 24, which flakebot refuses.
        restore="""
            echo '{"compilerOptions": {"target": "es2017", "types": ["jest"]}}' >tsconfig.json
            sed -i s/runTimersToTime/advanceTimersByTime/ src/delay/always/always.delay.spec.ts
            npm install --package-lock-only -D jest@29 ts-jest@29 typescript@5 @types/jest@29 @types/node@20
        """,
    ),
    "pgspecial": Release(
        "PostgreSQL service",
        "pgspecial==2.2.1",
        ["uv pip install -e '.[dev]'", "pytest -k 'slash_dn or sample'"],
        ("pgspecial/dbcommands.py", "SELECT n.nspname AS name, pg", "SELECT upper(n.nspname) AS name, pg"),
        (
            # It must run last, since the suite's teardown spoils the database for `test_slash_dn`.
            "tests/test_the_sample.py",
            """
            import random

            from dbutils import dbtest


            @dbtest
            def test_a_sample(executor):
                assert executor(f"\\\\dn schema{random.choice('11277')}")[1]
            """,
        ),
        job={
            "services": {
                "postgres": {
                    "image": "postgres:15",
                    "env": {"POSTGRES_PASSWORD": "postgres"},
                    "ports": ["5432:5432"],
                    "options": "--health-cmd 'pg_isready -h localhost'",
                }
            },
            "env": {"LANG": "en_US.UTF-8"},
        },
    ),
}
