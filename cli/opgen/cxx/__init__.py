"""Reading C++: tokens, macros, syntax trees and registrations."""
