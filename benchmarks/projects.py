"""Small projects whose cost is where real ones have it: in imports, and in a database that is built once."""

DJANGO = {
    "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\n",
    "settings.py": """
    INSTALLED_APPS = [f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "sites")]
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
    SECRET_KEY = "benchmark"
    """,
    "test_it.py": """
    import pytest
    from django.contrib.auth.models import Group, User

    @pytest.mark.django_db
    def test_it():
        user = User.objects.create(username="user")
        user.groups.add(*(Group.objects.create(name=name) for name in "abc"))
        assert User.objects.filter(groups__name="b").count() == 1
    """,
}

SUITE_TESTS = 73
SUITE = {
    **DJANGO,
    "test_it.py": f"""
    import pytest
    from django.contrib.auth.models import Group, User

    @pytest.mark.django_db
    @pytest.mark.parametrize("groups", range({SUITE_TESTS}))
    def test_it(groups):
        user = User.objects.create(username="user")
        user.groups.add(*(Group.objects.create(name=n) for n in range(groups)))
        assert user.groups.count() == groups
    """,
}

TORCH = {
    "test_it.py": """
    import torch

    def test_it():
        model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
        optimiser, x = torch.optim.SGD(model.parameters(), lr=0.05), torch.randn(64, 8)
        for _ in range(100):
            optimiser.zero_grad()
            loss = (model(x)[:, 0] - x.sum(1)).square().mean()
            loss.backward()
            optimiser.step()
        assert loss < 1
    """,
}

REGRESSION = (
    {
        **DJANGO,
        "names.py": "def name(): return 'user'\n",
        "test_it.py": """
        import pytest
        from django.contrib.auth.models import User
        from names import name

        @pytest.mark.django_db
        def test_it():
            assert User.objects.create(username=name()).username == "user"
        """,
    },
    {"names.py": "def name(): return 'User'\n"},
)
