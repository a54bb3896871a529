"""Brings texts, pictures, histograms and tables to the page. `static/media.js` shows them."""
