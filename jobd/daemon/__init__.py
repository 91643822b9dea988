"""`jobd run`: claims jobs for its workers, and watches over them. It never imports job code."""
