"""The work on the device. Shapes follow from the plan and the inputs alone, so a GPU can replay it."""
