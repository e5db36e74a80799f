"""Whether a PostgreSQL schema holds a store, or may be given one. Nothing here changes it."""

import os
from collections.abc import Collection

from timekept.adapters.store import schema
from timekept.application.errors import CannotStart
from timekept.projections.tables import Sql, Table, one

_LOG = "stored_events"
OUR_SCHEMA = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"


def holds_store(sql: Sql) -> bool:
    if not (_columns(sql, _LOG) and _columns(sql, schema.META.name) == list(schema.META.columns)):
        return False
    return bool(one(sql, "SELECT count(*) = 2 FROM meta WHERE name::text IN ('format', 'store_id')"))


def require_servable(sql: Sql, view_positions: Table, view_tables: Collection[str]) -> None:
    """Views are dropped and made again, so a table under a view's name must be one that we recorded."""
    sql.lock("schema")
    sql.lock("views")
    if not holds_store(sql):
        require_room(sql, [view_positions.name, *view_tables])
        return
    _require_unicode(sql)
    if not one(sql, f"SELECT has_table_privilege('{_LOG}', 'INSERT')"):
        raise CannotStart(f"The role {one(sql, 'SELECT current_user')} may not write to Timekept's tables.")
    if set(view_positions.columns) <= set(_columns(sql, view_positions.name)):
        recorded = {name for (name,) in sql.all(f"SELECT name FROM {view_positions.name}")}
        _require_free(sql, set(view_tables) - recorded)
    else:
        _require_free(sql, [view_positions.name, *view_tables])


def require_room(sql: Sql, more_names: Collection[str] = ()) -> None:
    """For a new store."""
    _require_unicode(sql)
    _require_free(sql, [_LOG, *(table.name for table in schema.TABLES), *more_names])
    _require_no_store_left_behind(sql)
    if not one(sql, "SELECT has_schema_privilege(current_schema(), 'CREATE')"):
        ((name, role),) = sql.all("SELECT quote_ident(current_schema()), quote_ident(current_user)")
        raise CannotStart(
            f"The role {role} may not create tables in the schema {name}. "
            f"Have its owner run: GRANT CREATE ON SCHEMA {name} TO {role}"
        )


def _columns(sql: Sql, table: str) -> list[str]:
    query = f"""
        SELECT attname::text FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
        WHERE relnamespace = {OUR_SCHEMA} AND relname = ? AND relkind = 'r' AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum
    """
    return [name for (name,) in sql.all(query, (table,))]


def _require_free(sql: Sql, names: Collection[str]) -> None:
    query = f"SELECT min(relname::text) FROM pg_class WHERE relnamespace = {OUR_SCHEMA} AND relname = ANY(?)"
    if taken := one(sql, query, (list(names),)):
        raise CannotStart(
            f'The schema "{one(sql, "SELECT current_schema()")}" has a table or the like named "{taken}" '
            f"that is not Timekept's. Give Timekept a schema of its own."
        )


def _require_unicode(sql: Sql) -> None:
    # SQL_ASCII converts nothing, so it keeps our UTF-8 as it is.
    if (encoding := one(sql, "SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise CannotStart(
            f"The database's encoding is {encoding}, which cannot hold all text. "
            "Use one made with: CREATE DATABASE ... ENCODING UTF8 TEMPLATE template0"
        )


def _require_no_store_left_behind(sql: Sql) -> None:
    """A new, empty store beside the one in use before an upgrade would silently stop every schedule."""
    query = f"""
        SELECT schemaname::text FROM pg_tables WHERE tablename IN ('{_LOG}', 'marks', 'vouchers')
        GROUP BY schemaname HAVING count(*) = 3
    """
    if "search_path" in os.environ.get("PGOPTIONS", "") and (found := one(sql, query)):
        raise CannotStart(
            f'An earlier Timekept ignored PGOPTIONS and made its store in the schema "{found}". '
            "To go on with that store, take search_path out of PGOPTIONS. "
            "To make another, move it to the URL's `options`."
        )
