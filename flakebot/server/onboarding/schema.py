"""The JSON Schema of `.flakebot.toml`, as editors read it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from flakebot.settings.project import FILE_NAME, ProjectSettings


class _ForToml(GenerateJsonSchema):
    """TOML has no null: a setting that may be None is one that may be left out."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = ProjectSettings.model_json_schema(schema_generator=_ForToml)
    return json.dumps({"$schema": _ForToml.schema_dialect, **schema, "title": FILE_NAME}, indent=2) + "\n"
