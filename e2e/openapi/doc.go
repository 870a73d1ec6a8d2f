// Package openapi checks the server's description with tools that are too heavy for its own module.
package openapi
