// Empty: a bare start of Node runs this.
