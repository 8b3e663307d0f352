"""Which images show the same thing, and so would leak from one split into another. ``policy`` joins the evidence."""
