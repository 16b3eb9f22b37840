# Trains on a query, and tests on the latest months. examples/README.md says how to run it.
name: orders
data:
  train:
    sqlite: ${ORDERS_DB}
    # For PostgreSQL, put this in place of the line above:
    # postgres: ${DATABASE_URL}
    query: |
      SELECT placed_on, region, items, amount, returned
      FROM orders JOIN customers ON customers.id = orders.customer_id
      ORDER BY orders.id
  test: {after: 2024-09, by: placed_on}
  target: returned
train:
  epochs: 20
