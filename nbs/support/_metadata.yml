search: false
