"""The keys of the format `jdbc`. No message about them repeats a value, as it may be a password."""

import os
import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from medallion_assets.contracts.base import LocalAddress, Model

POSTGRESQL_DRIVER = "org.postgresql.Driver"
# As a parameter, as in //user:password@host, and as in Oracle's user/password@host.
_PASSWORD_IN_URL = re.compile(
    r"(password|passwd|pwd|secret|token)\d*\s*=|//[^/?;]*:[^/?;]*@|:[^:/]+/[^/?;]+@", re.I
)
_NAME_PART = r'(?:[^\W\d][\w$#]*|"(?:[^"\x00]|"")+"|`\w+`)'
_TABLE_NAME = re.compile(rf"{_NAME_PART}(?:\.{_NAME_PART}){{0,2}}")


class JdbcOptions(Model):
    """A table or a query in a database."""

    url: str = Field(description="Such as `jdbc:postgresql://host:5432/database`, with no password.")
    table: str | None = Field(None, description="A table or view, as the database's SQL names it.")
    query: str | None = Field(None, description="A SELECT in the database's SQL, in place of `table`.")
    user: str | None = Field(None, description="The database's user.")
    password_env: str | None = Field(
        None, description="The name of the environment variable that holds the password."
    )
    cursor: str | None = Field(
        None,
        description="A number, date or timestamp column that rises with each new or changed row. Each run "
        "then loads only those rows. Default: each run reads all.",
    )
    driver: str | None = Field(None, description="The driver's class. Default: PostgreSQL's.")
    jar: LocalAddress | None = Field(
        None, description="The driver's jar, from the project's root. Default: PostgreSQL's is fetched."
    )

    @field_validator("url")
    @classmethod
    def _is_a_url_with_no_password(cls, url: str) -> str:
        if _PASSWORD_IN_URL.search(url):
            raise ValueError(
                "it holds a password. Take that out, put it in an environment variable, and name the "
                "variable under password_env"
            )
        if not url.startswith("jdbc:"):
            raise ValueError("this is no JDBC URL. Write it as jdbc:postgresql://host:5432/database")
        return url

    @field_validator("password_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
            raise ValueError(
                "write the variable's name in capitals, such as LEDGER_PASSWORD, and not the password or ${…}"
            )
        return name

    @field_validator("table")
    @classmethod
    def _names_a_table(cls, table: str | None) -> str | None:
        if table is not None and not _TABLE_NAME.fullmatch(table):
            raise ValueError(
                "this is no table's name. Write it as in SQL, such as ledger.entries or "
                """'ledger."Open Items"', or put a SELECT under query"""
            )
        return table

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either table or query")
        if not self.driver and not self.is_postgresql:
            raise ValueError("a database other than PostgreSQL needs driver, and its jar under jar")
        return self

    @property
    def is_postgresql(self) -> bool:
        return self.url.startswith("jdbc:postgresql:")

    def password(self) -> str | None:
        """None if no variable is named, or if it is empty. It is read when needed, and never kept."""
        return os.environ.get(self.password_env or "") or None

    def selection(self) -> dict[str, object]:
        """The keys that say which rows are read, without those that say where and as whom."""
        return self.meaning("url", "user", "password_env", "driver", "jar")
