"""`torsh-widget notify`: findings and endings, sent once to each service."""
