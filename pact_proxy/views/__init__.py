"""The pages: the replay report and the dashboard, which share their styles and scripts."""
