---
# The lab itself, and the demo. inventory/ is a link to inventories/demo.
{}
