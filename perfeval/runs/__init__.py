"""MLflow. No other package imports it."""
