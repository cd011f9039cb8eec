# Only the dependencies: the entry points run the checkout's own code.
python: "3.11.7"
build_dependencies:
  - pip
dependencies:
  - -r requirements.txt
