"""A PySpark job. Usage: spark-submit on_pyspark.py TASKS

Shuffles the numbers up to TASKS, and prints RESULT with the sum of their squares.
"""

import sys
from operator import add

from pyspark import SparkContext

tasks = int(sys.argv[1])
with SparkContext() as spark:
    squares = spark.parallelize(range(1, tasks + 1), tasks).map(lambda number: (number % 4, number * number))
    print("RESULT", squares.reduceByKey(add, 4).values().sum())
