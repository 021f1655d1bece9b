#!/bin/sh
# Tune the default model on your own ratings, export it and score with it.
# Usage: own_ratings.sh RATINGS.csv [more options for tune, such as --scale 1:5]
# RATINGS.csv has the columns original, edit and meanGrade.
set -e
ratings=$1
shift

# Reports whether tuning reduced the error. If it did not, the model is unchanged.
funny-train tune default --data "$ratings" -o runs/mine "$@"
funny-export runs/mine -o my-model
funny score --sample --model my-model
