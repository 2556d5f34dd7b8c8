from tests.cases import numerical, ordering, seeds, surroundings, threads, verdicts

CASES = [
    *seeds.CASES,
    *numerical.CASES,
    *ordering.CASES,
    *threads.CASES,
    *surroundings.CASES,
    *verdicts.CASES,
]
