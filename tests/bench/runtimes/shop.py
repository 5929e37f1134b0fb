"""A Flask application for gunicorn: /orders queries SQLite, renders a template, and answers with JSON."""

import re
import sqlite3
import threading

import flask

application = flask.Flask(__name__)
local = threading.local()
PAGE = application.jinja_env.from_string(
    "{% for order in orders %}<li>{{ order.name|title }}: {{ '%.2f'|format(order.total) }}</li>{% endfor %}"
)


def database():
    if not hasattr(local, "connection"):
        local.connection = sqlite3.connect(":memory:")
        local.connection.execute("CREATE TABLE orders (name TEXT, total REAL)")
        local.connection.executemany("INSERT INTO orders VALUES (?, ?)", ((f"item {i}", i * 1.5) for i in range(40)))
    return local.connection


def load_orders():
    for name, total in database().execute("SELECT name, total FROM orders"):
        yield {"name": re.sub(r"\d+", lambda number: number.group().zfill(4), name), "total": total}


@application.route("/orders")
def list_orders():
    orders = sorted(load_orders(), key=lambda order: -order["total"])
    return flask.jsonify(orders=orders, page=PAGE.render(orders=orders))
