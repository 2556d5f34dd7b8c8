from tests.cases import numerical, ordering, seeds, threads, verdicts

CASES = [*seeds.CASES, *numerical.CASES, *ordering.CASES, *threads.CASES, *verdicts.CASES]
