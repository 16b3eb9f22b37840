-- A made-up shop for database.yaml, in SQL that both SQLite and PostgreSQL take.
CREATE TABLE customers (id INTEGER PRIMARY KEY, region TEXT);
INSERT INTO customers VALUES (0, 'north'), (1, 'south'), (2, 'east'), (3, 'west'), (4, NULL);

CREATE TABLE orders AS
WITH RECURSIVE counted(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM counted WHERE id < 6000),
drawn AS (
  SELECT id, id % 5 AS customer_id, 1 + id % 7 AS items, 5 + id * 7919 % 397 AS amount FROM counted
)
SELECT drawn.*,
  '2024-' || (1 + (id - 1) / 500) || '-' || (1 + id % 28) AS placed_on,
  -- Dear items come back, and more so from the south.
  CASE WHEN amount > items * (CASE customer_id WHEN 1 THEN 40 ELSE 90 END) THEN 'yes' ELSE 'no' END
    AS returned
FROM drawn;
